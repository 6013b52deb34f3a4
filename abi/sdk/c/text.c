// The few things that the SDK needs from a libc: strings and printf.
#include <stdarg.h>

#include "internal.h"

size_t th_length(const char *string) {
  size_t length = 0;
  while (string && string[length]) {
    length++;
  }
  return length;
}

bool th_same_string(const char *a, const char *b) {
  while (*a && *a == *b) {
    a++;
    b++;
  }
  return *a == *b;
}

void th_append_char(th_text *text, char c) {
  if (text->length + 2 > text->capacity) {
    text->capacity = 2 * text->capacity + 64;
    char *larger = th_alloc(text->capacity, 1);
    for (size_t i = 0; i < text->length; i++) {
      larger[i] = text->data[i];
    }
    text->data = larger;
  }
  text->data[text->length++] = c;
}

void th_append(th_text *text, const char *string) {
  while (*string) {
    th_append_char(text, *string++);
  }
}

static void append_unsigned(th_text *text, uint64_t value) {
  if (value >= 10) {
    append_unsigned(text, value / 10);
  }
  th_append_char(text, (char)('0' + value % 10));
}

static void append_signed(th_text *text, int64_t value) {
  th_append(text, value < 0 ? "-" : "");
  append_unsigned(text, value < 0 ? -(uint64_t)value : (uint64_t)value);
}

// A number in base 10. digits[i] counts 10^(exponent + i), and no double has more than 767 of them.
typedef struct {
  uint8_t digits[768];
  int count, exponent;
} decimal;

// Sets the digits from first up to their product with factor, plus carry.
static void multiply_add(decimal *d, int first, unsigned factor, uint64_t carry) {
  for (int i = first; i < d->count || carry > 0; i++) {
    carry += (uint64_t)d->digits[i] * factor;
    d->digits[i] = carry % 10;
    carry /= 10;
    d->count = i < d->count ? d->count : i + 1;
  }
}

// The exact digits of a positive, finite number.
static decimal to_decimal(double value) {
  decimal d = {0};
  int twos = 0;
  for (; value >= 0x1p53; twos++) {
    value /= 2;
  }
  for (; value != __builtin_floor(value); d.exponent--) {
    value *= 2;
  }
  multiply_add(&d, 0, 1, (uint64_t)value);
  for (int i = 0; i < twos - d.exponent; i++) {
    multiply_add(&d, 0, twos > 0 ? 2 : 5, 0); // A half is five tenths.
  }
  return d;
}

static void append_positive(th_text *text, double value, int precision) {
  decimal d = to_decimal(value);
  int last = d.count > precision ? d.count - precision : 0;
  multiply_add(&d, last, 1, last > 0 && d.digits[last - 1] >= 5);
  while (d.digits[last] == 0) {
    last++;
  }
  int magnitude = d.exponent + d.count - 1;
  bool plain = magnitude >= -4 && magnitude < precision;
  int units = plain ? -d.exponent : d.count - 1;
  for (int i = units > d.count - 1 ? units : d.count - 1; i >= last || i >= units; i--) {
    th_append(text, i == units - 1 ? "." : "");
    th_append_char(text, (char)('0' + (i >= last ? d.digits[i] : 0)));
  }
  if (!plain) {
    th_append_char(text, 'e');
    append_signed(text, magnitude);
  }
}

static void append_double(th_text *text, double value, int precision) {
  th_append(text, value < 0 ? "-" : "");
  if (value == 0) {
    th_append(text, "0");
  } else if (__builtin_isfinite(value)) {
    append_positive(text, __builtin_fabs(value), precision);
  } else {
    th_append(text, __builtin_isnan(value) ? "nan" : "inf");
  }
}

// Formats the next argument by the conversion that follows a %, and returns what is after it.
// It returns NULL for a conversion that it does not know.
static const char *convert(th_text *text, const char *format, va_list *arguments) {
  int precision = 6;
  if (*format == '.') {
    for (precision = 0, format++; *format >= '0' && *format <= '9'; format++) {
      precision = 10 * precision + (*format - '0');
    }
  }
  bool wide = format[0] == 'l' && format[1] == 'l';
  while (*format == 'l' || *format == 'z') {
    format++;
  }
  switch (*format) {
  case 'd':
  case 'i':
    append_signed(text, wide ? va_arg(*arguments, int64_t) : va_arg(*arguments, int32_t));
    break;
  case 'u':
    append_unsigned(text, wide ? va_arg(*arguments, uint64_t) : va_arg(*arguments, uint32_t));
    break;
  case 'e':
  case 'f':
  case 'g':
    append_double(text, va_arg(*arguments, double), precision > 0 ? precision : 1);
    break;
  case 's':
    th_append(text, va_arg(*arguments, const char *));
    break;
  case 'c':
    th_append_char(text, (char)va_arg(*arguments, int));
    break;
  case '%':
    th_append_char(text, '%');
    break;
  default:
    return NULL;
  }
  return format + 1;
}

static const char *format_arguments(const char *format, va_list *arguments) {
  th_text text = {0};
  while (*format) {
    if (*format != '%') {
      th_append_char(&text, *format++);
      continue;
    }
    const char *rest = convert(&text, format + 1, arguments);
    if (!rest) { // The other arguments cannot be found, so the rest stays as it is written.
      th_append(&text, format);
      break;
    }
    format = rest;
  }
  return text.data ? text.data : "";
}

// Declares message, the result of the enclosing function's format and arguments.
#define FORMAT_MESSAGE \
  va_list arguments; \
  va_start(arguments, format); \
  const char *message = format_arguments(format, &arguments); \
  va_end(arguments)

const char *th_format(const char *format, ...) {
  FORMAT_MESSAGE;
  return message;
}

void th_fail(const char *format, ...) {
  FORMAT_MESSAGE;
  th_raw_fail(TEXT(message));
  __builtin_trap();
}

void th_print(const char *format, ...) {
  FORMAT_MESSAGE;
  th_raw_log(TEXT(message));
}
