"""Universal background models: training, speaker enrolment and verification."""
