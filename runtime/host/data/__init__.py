"""Host ops of input pipelines: datasets, queues and readers."""
