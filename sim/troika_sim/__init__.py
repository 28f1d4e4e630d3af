"""What a job would do: settings, clusters, runs and the simulator, with no files, sockets or clock."""
