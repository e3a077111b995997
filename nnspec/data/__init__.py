"""Sources, splits, fitted preprocessing, batches and augmentation."""
