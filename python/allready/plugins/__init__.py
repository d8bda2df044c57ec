"""What the action plugins of the collection `allready.cluster` share."""
