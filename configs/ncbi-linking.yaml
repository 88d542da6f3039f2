# Links disease mentions to MEDIC. $NER_DATA/ncbi_linking holds the NCBI Disease corpus in PubTator format.
task: linking
linking: {vocabulary: medic/medic.tsv}
data: {train: ncbi_linking}
train: {epochs: 1}
