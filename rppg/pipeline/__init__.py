"""From a video to a measurement and its reports. `measure` is the entry point, and `session` joins the steps."""
