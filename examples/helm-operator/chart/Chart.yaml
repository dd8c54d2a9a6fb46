apiVersion: v2
name: banner-operator
description: An operator, and its validating webhook
version: 0.1.0
