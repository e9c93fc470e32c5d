"""The method: it alternates a learner and a noise model, then stacks the candidates."""
