"""What all suites share: cases, the results file, the runner, and the blocks of the manual."""
