"""The loop, and the only code that starts, stops and relaunches a job."""
