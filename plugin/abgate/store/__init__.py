"""The schema, the writer task and the queries: all the SQL, written once for both databases."""
