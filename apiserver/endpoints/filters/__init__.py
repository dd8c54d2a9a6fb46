"""What every request passes on its way to a handler. `chain` lists the filters in order."""
