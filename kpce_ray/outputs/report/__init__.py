"""An output's report: what the run found, a judgment of it, and the page that shows both."""
