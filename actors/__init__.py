"""Decide. One payment's path reads in this order: loader, user, claims, payer, outcomes."""
