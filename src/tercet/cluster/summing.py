"""Data-parallel fits: each worker runs the ordinary fit on its shard, and all sums are shared."""

import logging
import uuid
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from sklearn.base import clone, is_classifier

from tercet.boosting.fitting import Boosting
from tercet.cluster.exchange import exchange_among, open_inbox
from tercet.cluster.partitions import Partitions
from tercet.cluster.relay import sent_progress, shown_progress, warned, with_warnings
from tercet.cluster.shards import Shard, agree_on_bins, dataset_of, deal
from tercet.cluster.survey import Survey, survey_of
from tercet.cluster.workers import lost, results, workers_of
from tercet.core.progress import progress_shown_by
from tercet.data.bins import Bins
from tercet.data.stored import require

FEWEST_ROWS = 64  # for each worker

logger = logging.getLogger("tercet.cluster")


@dataclass(frozen=True)
class _Plan:
    name: str
    addresses: list[str]
    survey: Survey
    validation_survey: Survey | None

    def train(
        self, model: Any, bins: Bins | None, shard: Shard, validation: Shard | None
    ) -> tuple[Any, int, int]:
        """The model, and how many sums and bytes this worker sent."""
        with exchange_among(self.name, self.addresses) as exchange:
            extras: dict[str, Any] = {} if bins is None else {"bins": bins}
            if validation and self.validation_survey:
                extras["validation"] = dataset_of(validation, self.validation_survey)
            with progress_shown_by(partial(sent_progress, self.name)):
                model.fit_dataset(dataset_of(shard, self.survey, bins), reduce=exchange, **extras)
        return model, exchange.n_sums, exchange.n_bytes

    def lead(self, *arguments: Any) -> Any:
        return with_warnings(self.train, *arguments)

    def follow(self, *arguments: Any) -> None:
        self.train(*arguments)


def _survey_validation(validation: Partitions, survey: Survey, template: Any) -> Survey:
    own = survey_of(validation, is_classifier(template), template.categorical_features)
    if own.classes is not None and survey.classes is not None:
        shared = set(own.classes.tolist()) & set(survey.classes.tolist())
        require(shared, f"y_val holds none of the classes in y, such as {survey.classes[0]}")
    return replace(own, schema=survey.schema)


def fit_by_sums(
    template: Any, partitions: Partitions, survey: Survey, validation: Partitions | None
) -> Any:
    client = partitions.client
    held = _survey_validation(validation, survey, template) if validation else None
    most = min(survey.n_rows // FEWEST_ROWS, (held or survey).n_rows)
    crew = workers_of(client)[: max(1, most)]
    plan = _Plan(f"tercet-{uuid.uuid4().hex}", [worker.address for worker in crew], survey, held)
    try:
        client.run(open_inbox, plan.name, len(crew), workers=plan.addresses)
    except OSError as error:
        raise lost("A worker did not answer") from error
    bins = None
    if isinstance(template, Boosting):
        bins = agree_on_bins(partitions, survey, template.max_bins)
    shards = deal(partitions, survey, crew, bins)
    held_shards = deal(validation, held, crew, None) if validation and held else [None] * len(crew)
    fits = []
    for rank, worker in enumerate(crew):
        model = clone(template).set_params(
            n_jobs=template.n_jobs or worker.n_threads, verbose=rank == 0 and template.verbose
        )
        task = partial(plan.follow if rank else plan.lead, model)
        arguments = bins, shards[rank], held_shards[rank]
        fits.append(client.submit(task, *arguments, workers=[worker.address], pure=False))
    with shown_progress(client, plan.name) as refresh:
        outcomes = results(client, fits, crew, refresh if template.verbose else None)
    model, n_sums, n_bytes = warned(outcomes[0])
    logger.info("The first worker sent %d bytes for %d sums", n_bytes, n_sums)
    return model
