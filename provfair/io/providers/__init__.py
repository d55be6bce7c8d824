"""The provider tables. Start at `read`, which returns a `table.ProviderTable`."""
