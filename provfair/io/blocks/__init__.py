"""Tables of any size, as blocks that each hold all the rows of some users."""
