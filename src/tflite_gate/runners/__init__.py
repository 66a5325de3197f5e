"""Running a model. Native code stays in a child process, because the runtimes abort on some files."""
