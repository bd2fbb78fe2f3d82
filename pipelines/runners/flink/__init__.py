"""Apache Flink: the runner, its job server's jar, its cluster and its workers."""
