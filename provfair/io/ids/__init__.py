"""Ids as dense numbers, and the checks that two files mean the same things by them."""
