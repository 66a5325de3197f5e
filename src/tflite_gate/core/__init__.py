"""What every other package builds on: records, findings, reports, errors, units and files."""
