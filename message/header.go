package message

// TextHeader is the JMS name of a header whose value is text.
//
// JMS tells an empty header from an absent one, which a string field cannot. So
// the rare header that is stated and empty is kept as an empty property of its
// name, where a selector finds it and whatever carries properties carries it.
type TextHeader string

const (
	IDHeader            TextHeader = "JMSMessageID"
	CorrelationIDHeader TextHeader = "JMSCorrelationID"
	TypeHeader          TextHeader = "JMSType"
	GroupIDHeader       TextHeader = "JMSXGroupID"
	UserIDHeader        TextHeader = "JMSXUserID"
)

func (m *Message) fieldOf(header TextHeader) *string {
	switch header {
	case IDHeader:
		return &m.ID
	case CorrelationIDHeader:
		return &m.CorrelationID
	case TypeHeader:
		return &m.Type
	case GroupIDHeader:
		return &m.GroupID
	default:
		return &m.UserID
	}
}

// Header returns a header's text, and whether the message states it.
func (m *Message) Header(header TextHeader) (text string, stated bool) {
	if text = *m.fieldOf(header); text != "" {
		return text, true
	}
	value, found := m.Properties.Get(string(header))
	return "", found && value.IsText() && value.text == ""
}

// SetHeader states a header, even an empty one.
func (m *Message) SetHeader(header TextHeader, text string) {
	if *m.fieldOf(header) = text; text == "" {
		m.Properties.Set(string(header), StringValue(""))
	}
}
