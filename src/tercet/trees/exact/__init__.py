"""The exact grower of binary trees, which CART and the forests share."""
