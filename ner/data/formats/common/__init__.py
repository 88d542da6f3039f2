"""What several formats share. Most readers end in `tagged.read_tagged` or in `offsets.read_raw_texts`."""
