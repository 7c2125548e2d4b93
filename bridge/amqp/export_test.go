package amqp

// These serve the tests that also use the STOMP bridge, which imports this package.

const IdentityQueue = identityQueue

var Must, Patient, PlainConn, BrokerID = must, patient, plainConn, brokerID
