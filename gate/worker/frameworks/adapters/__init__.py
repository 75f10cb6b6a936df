"""One `FRAMEWORK` a file. The file is named as the package that it adapts, and is loaded only with that package."""
