apiVersion: v2
name: trapnet
description: An open platform for mosquito trap networks. Kafka and the database come from outside.
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.30.0-0"
