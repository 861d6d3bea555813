"""What comes before clustering: the frame that distances are measured in, and which points take part."""
