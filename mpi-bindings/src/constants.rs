//! The values of macros, enumerators and array lengths.

use lang_c::ast::{
    BinaryOperator, Constant, Expression, ExternalDeclaration, Initializer, IntegerBase,
    UnaryOperator,
};
use std::collections::HashMap;

/// The names that have a value so far.
#[derive(Default)]
pub struct Constants(HashMap<String, i64>);

impl Constants {
    pub fn define(&mut self, name: &str, value: i64) {
        self.0.insert(name.into(), value);
    }

    /// The value of C source, if it is integer arithmetic with no cast.
    pub fn of_text(&self, text: &str) -> Option<i64> {
        // The parser takes only whole declarations, so the text becomes the initialiser of one.
        let unit = crate::parse(format!("int value = {text};")).ok()?;
        let ExternalDeclaration::Declaration(declaration) = &unit.0.first()?.node else {
            return None;
        };
        let declarator = &declaration.node.declarators.first()?.node;
        match &declarator.initializer.as_ref()?.node {
            Initializer::Expression(expression) => self.of(&expression.node),
            Initializer::List(_) => None,
        }
    }

    /// The value of an expression, if it is integer arithmetic with no cast.
    pub fn of(&self, expression: &Expression) -> Option<i64> {
        match expression {
            Expression::Identifier(name) => self.0.get(&name.node.name).copied(),
            Expression::Constant(constant) => {
                let Constant::Integer(integer) = &constant.node else {
                    return None;
                };
                let radix = match integer.base {
                    IntegerBase::Binary => 2,
                    IntegerBase::Octal => 8,
                    IntegerBase::Decimal => 10,
                    IntegerBase::Hexadecimal => 16,
                };
                i64::from_str_radix(&integer.number, radix).ok()
            }
            Expression::UnaryOperator(unary) => match unary.node.operator.node {
                UnaryOperator::Minus => self.of(&unary.node.operand.node)?.checked_neg(),
                _ => None,
            },
            Expression::BinaryOperator(binary) => {
                let binary = &binary.node;
                let left = self.of(&binary.lhs.node)?;
                let right = self.of(&binary.rhs.node)?;
                match binary.operator.node {
                    BinaryOperator::Plus => left.checked_add(right),
                    BinaryOperator::Minus => left.checked_sub(right),
                    BinaryOperator::Multiply => left.checked_mul(right),
                    BinaryOperator::ShiftLeft => left.checked_shl(right.try_into().ok()?),
                    BinaryOperator::BitwiseOr => Some(left | right),
                    _ => None,
                }
            }
            _ => None,
        }
    }
}
