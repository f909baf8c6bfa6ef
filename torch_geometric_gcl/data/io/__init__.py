"""Reading the tables that users bring, in any of their forms."""
