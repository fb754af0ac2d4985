"""The one record of what arrived, how it was judged, what is published and who decided what."""
