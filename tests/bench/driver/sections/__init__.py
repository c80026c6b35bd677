"""One module for each subject. A section is a function that is given the rig."""
