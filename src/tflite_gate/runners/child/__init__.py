"""The process that hosts a runtime. It needs only numpy and that runtime, on Python 3.8 or later."""
