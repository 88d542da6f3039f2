# The built-in sample with relations: enough to draw a first graph, with no download of data.
task: relations
train: {epochs: 20, batch_size: 16}
