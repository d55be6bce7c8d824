"""Reading the provider tables. Start at `read`, which returns a `table.ProviderTable`.

`by` finds each attribute's table. For each table of `items`, it picks the `columns`, runs the `checks` on
them, splits their `cells`, turns `labels` into group names, and adds up each item's `counts`. `one_table`
is the case of labels in the table of items.
"""
