"""Parameter estimation, clustering, feature selection and projection."""
