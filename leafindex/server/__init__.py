"""The HTTP API and the web page. docs/http.md is the manual."""
