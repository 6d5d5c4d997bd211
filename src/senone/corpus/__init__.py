"""What users bring: audio, transcripts and lexicons, in the layouts that they already have."""
