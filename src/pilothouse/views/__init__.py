"""Pure: stored records in, what the console draws out."""
