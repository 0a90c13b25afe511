"""`deepsift review`: a local web page on which moderators play uploads and record decisions."""
