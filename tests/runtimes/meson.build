# The runtimes themselves are installed and run by .ci/stages/runtimes.
shared_library('round', 'round.c', dependencies: client_dep)
