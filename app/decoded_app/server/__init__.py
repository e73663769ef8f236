"""Running the dashboard for many visitors: who gets in, and the server's start and stop."""
