"""What is spoken on an upgraded connection: WebSocket channels, SPDY, and exec and port-forward over both.

Nothing here knows of pods. A writer always waits for its reader, so a stream's memory does not grow with its length.
"""
