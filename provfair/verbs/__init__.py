"""The public verbs. Each signature declares the options of the command of the same name."""
