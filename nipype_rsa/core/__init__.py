"""Mathematics on arrays. Nothing here knows of files, BIDS or Nipype."""
