"""Who a request's owner is, in each of the modes."""
