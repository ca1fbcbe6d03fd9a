"""Dataset -> Predictions -> (Attributions -> TopicStatistics) -> Findings -> Result."""
