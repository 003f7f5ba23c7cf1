"""From a recipe to a job graph, one module a stage."""
