"""When each needed op runs: the order of effects, and the predicates that Switch and Merge put on it."""
