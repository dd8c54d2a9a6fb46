"""The program that test_job.py runs as a Job."""

import os

print(len(os.environ["TEXT"].split()), "words")
