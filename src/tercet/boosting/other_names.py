"""What to use for the parameters of XGBoost, LightGBM, CatBoost and scikit-learn."""

_OURS_FOR_THEIRS = {
    "n_estimators": "max_iter num_boost_round num_iterations iterations",
    "learning_rate": "eta",
    "loss": "objective loss_function",
    "quantile, with loss='quantile' or 'huber', or reg_alpha for L1": "alpha quantile_alpha",
    "huber_delta": "huber_slope",
    "tweedie_power": "tweedie_variance_power",
    "max_leaf_nodes": "num_leaves max_leaves",
    "max_depth": "depth",
    "min_samples_leaf": "min_child_samples min_data_in_leaf min_samples_split",
    "min_child_weight": "min_sum_hessian_in_leaf min_weight_fraction_leaf",
    "reg_lambda": "l2_regularization lambda_l2 l2_leaf_reg",
    "reg_alpha": "lambda_l1",
    "gamma": "min_split_gain min_gain_to_split min_split_loss min_impurity_decrease ccp_alpha",
    "subsample, which draws afresh each round": "bagging_fraction bagging_freq subsample_freq",
    "colsample_bytree": "feature_fraction",
    "colsample_bynode": "max_features feature_fraction_bynode colsample_bylevel",
    "random_thresholds": "extra_trees",
    "max_bins": "max_bin",
    "categorical_features": "categorical_feature cat_features enable_categorical",
    "category_smoothing": "cat_smooth",
    "monotonic_cst": "monotone_constraints",
    "interaction_cst": "interaction_constraints",
    "class_weight": "scale_pos_weight is_unbalance",
    "n_iter_no_change": "early_stopping_rounds early_stopping_round",
    "scoring": "eval_metric metric",
    "offset, in fit and predict": "init base_score",
    "method": "criterion",
    "random_state": "seed random_seed",
    "n_jobs": "nthread num_threads thread_count",
    "verbose": "verbosity",
}
INSTEAD = {
    theirs: f"use {ours}" for ours, names in _OURS_FOR_THEIRS.items() for theirs in names.split()
}
