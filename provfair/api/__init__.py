"""The public functions. Each signature declares the options of the command of the same name."""
