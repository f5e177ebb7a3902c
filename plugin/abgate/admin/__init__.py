"""The admin API and the dashboard: thin routes with no logic of their own."""
