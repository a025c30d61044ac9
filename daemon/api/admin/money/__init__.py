"""The admin API's routes about single payments and batches: finding, approving and mending them."""
